<!-- A KUKA iiwa 14 with a Robotiq 2F-85 on a table. The origin is on the floor below the arm's base, z up. -->
<mujoco model="table">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast" cone="elliptic" impratio="5" iterations="10" tolerance="1e-6"/>
  <statistic extent="2"/>
  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.25 0.25 0.25" specular="0 0 0"/>
    <map znear="0.05" zfar="5"/>
    <quality numslices="12" numstacks="6"/>
  </visual>

  <default>
    <mesh inertia="convex"/>
    <material specular="0"/>
    <!-- Stiff enough that the fingers' 20 N sink under 1 mm into a light object. -->
    <geom friction="0.6" solref="0.025 1" solimp="0.98 0.995 0.001"/>
    <default class="drawn"><geom contype="0" conaffinity="0" mass="0"/></default>
    <default class="solid"><geom type="box" group="3" contype="1" conaffinity="0" mass="0"/></default>
    <default class="object"><geom material="object" density="700"/></default>
  </default>

  <asset>
    <material name="table" rgba="0.62 0.72 0.8 1"/>
    <material name="wall" rgba="0.92 0.92 0.85 1"/>
    <material name="object" rgba="1 0.15 0.1 1"/>
    <material name="arm" rgba="0.4 0.4 0.4 1"/>
    <material name="arm_accent" rgba="1 0.5 0.05 1"/>
    <material name="gripper" rgba="0.12 0.12 0.14 1"/>
    <material name="knuckle" rgba="0.75 0.8 0.95 1"/>
    <material name="pad" rgba="0.95 0.95 0.6 1"/>

    <mesh name="octagon" builtin="cone" params="8 1" scale="0.022 0.022 0.016"/>
    <mesh name="pentagon" builtin="cone" params="5 1" scale="0.026 0.026 0.026"/>
    <mesh name="frustum" builtin="cone" params="4 0.8" scale="0.032 0.032 0.02"/>
    <mesh name="hexagon" builtin="cone" params="6 1" scale="0.027 0.027 0.014"/>
    <mesh name="triangle" builtin="cone" params="3 1" scale="0.028 0.028 0.018"/>
    <mesh name="cup" builtin="cone" params="12 1.35" scale="0.019 0.019 0.028"/>
    <mesh name="pebble" scale="0.001 0.001 0.001"
          vertex="17 2 -16  2 16 -16  -16 6 -16  -9 -14 -16  10 -13 -16  26 5 -2  12 21 3  -12 20 -1  -25 -2 2
                  -10 -21 0  16 -18 1  12 3 16  -4 11 15  -9 -8 14"/>
  </asset>

  <!-- The arm and the gripper's linkage are only drawn. Inverse kinematics keeps their body `tool` on `hand`. -->
  <include file="iiwa14.xml"/>

  <worldbody>
    <light directional="true" dir="-0.3 0.35 -1" diffuse="0.45 0.45 0.45" specular="0 0 0" castshadow="false"/>
    <geom name="table" type="plane" size="1.5 1.5 0.1" pos="0.4 0 0.9" material="table"/>
    <geom name="wall" class="drawn" type="box" size="0.01 1.5 0.8" pos="-0.31 0 1.7" material="wall"/>

    <!-- What is simulated: a hand with two pads. Its origin is between them, 16 mm above their tips. -->
    <body name="hand" gravcomp="1">
      <inertial pos="0 0 0.05" mass="0.6" diaginertia="0.004 0.004 0.004"/>
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <joint name="yaw" axis="0 0 1" armature="0.02"/>
      <geom class="solid" size="0.03 0.06 0.02" pos="0 0 0.072"/>
      <!-- A finger's joint reads how far its face is from the middle. The damping sets the closing speed. -->
      <body name="left_finger" gravcomp="1">
        <inertial pos="0 0 0" mass="0.075" diaginertia="1e-5 1e-5 1e-5"/>
        <joint name="left_finger" type="slide" axis="0 1 0" armature="2" damping="250"/>
        <geom class="solid" size="0.011 0.006 0.028" pos="0 0.006 0.012" friction="0.9"/>
      </body>
      <body name="right_finger" gravcomp="1">
        <inertial pos="0 0 0" mass="0.075" diaginertia="1e-5 1e-5 1e-5"/>
        <joint name="right_finger" type="slide" axis="0 -1 0" armature="2" damping="250"/>
        <geom class="solid" size="0.011 0.006 0.028" pos="0 -0.006 0.012" friction="0.9"/>
      </body>
    </body>

    <!-- Objects stand as they will lie on the table, each with its origin in its middle. One is used at a time. -->
    <body name="cube_38" childclass="object"><freejoint/><geom type="box" size="0.019 0.019 0.019"/></body>
    <body name="cube_40" childclass="object"><freejoint/><geom type="box" size="0.02 0.02 0.02"/></body>
    <body name="cube_42" childclass="object"><freejoint/><geom type="box" size="0.021 0.021 0.021"/></body>
    <body name="small_cube" childclass="object"><freejoint/><geom type="box" size="0.015 0.015 0.015"/></body>
    <body name="large_cube" childclass="object"><freejoint/><geom type="box" size="0.024 0.024 0.024"/></body>
    <body name="brick" childclass="object"><freejoint/><geom type="box" size="0.028 0.016 0.016"/></body>
    <body name="tile" childclass="object"><freejoint/><geom type="box" size="0.022 0.02 0.012"/></body>
    <body name="post" childclass="object"><freejoint/><geom type="box" size="0.017 0.015 0.03"/></body>
    <body name="puck" childclass="object"><freejoint/><geom type="cylinder" size="0.025 0.014"/></body>
    <body name="can" childclass="object"><freejoint/><geom type="cylinder" size="0.02 0.03"/></body>
    <body name="plug" childclass="object"><freejoint/><geom type="cylinder" size="0.016 0.019"/></body>
    <body name="octagon" childclass="object"><freejoint/><geom type="mesh" mesh="octagon"/></body>
    <body name="pentagon" childclass="object"><freejoint/><geom type="mesh" mesh="pentagon"/></body>
    <body name="frustum" childclass="object"><freejoint/><geom type="mesh" mesh="frustum"/></body>
    <body name="domino" childclass="object"><freejoint/><geom type="box" size="0.026 0.011 0.022"/></body>
    <body name="jar" childclass="object"><freejoint/><geom type="cylinder" size="0.028 0.022"/></body>
    <body name="hexagon" childclass="object"><freejoint/><geom type="mesh" mesh="hexagon"/></body>
    <body name="triangle" childclass="object"><freejoint/><geom type="mesh" mesh="triangle"/></body>
    <body name="cup" childclass="object"><freejoint/><geom type="mesh" mesh="cup"/></body>
    <body name="pebble" childclass="object"><freejoint/><geom type="mesh" mesh="pebble"/></body>
    <body name="egg" childclass="object"><freejoint/><geom type="ellipsoid" size="0.028 0.021 0.018"/></body>
    <body name="step" childclass="object">
      <freejoint/>
      <geom type="box" size="0.025 0.016 0.01" pos="0 0 -0.01"/>
      <geom type="box" size="0.012 0.016 0.01" pos="0.013 0 0.01"/>
    </body>
  </worldbody>

  <equality>
    <joint joint1="right_finger" joint2="left_finger" solref="0.02 1" solimp="0.99 0.99 0.001"/>
    <!-- The 2F-85's parallelograms: the knuckles' angle, fitted to the half opening to within 0.1 mm. -->
    <joint joint1="finger_joint" joint2="left_finger" polycoef="0.8141 -17.91 40.97 -1494 0"/>
    <joint joint1="left_inner_knuckle_joint" joint2="left_finger" polycoef="0.8141 -17.91 40.97 -1494 0"/>
    <joint joint1="left_inner_finger_joint" joint2="left_finger" polycoef="-0.8141 17.91 -40.97 1494 0"/>
    <joint joint1="right_outer_knuckle_joint" joint2="left_finger" polycoef="0.8141 -17.91 40.97 -1494 0"/>
    <joint joint1="right_inner_knuckle_joint" joint2="left_finger" polycoef="0.8141 -17.91 40.97 -1494 0"/>
    <joint joint1="right_inner_finger_joint" joint2="left_finger" polycoef="-0.8141 17.91 -40.97 1494 0"/>
  </equality>

  <!-- The arm as a critically damped spring, as in the iiwa's impedance mode. The fingers press with 20 N. -->
  <actuator>
    <position joint="x" kp="1500" kv="67"/>
    <position joint="y" kp="1500" kv="67"/>
    <position joint="z" kp="1500" kv="67"/>
    <position joint="yaw" kp="50" kv="2.2"/>
    <position joint="left_finger" kp="6000" forcerange="-20 20"/>
    <position joint="right_finger" kp="6000" forcerange="-20 20"/>
  </actuator>
</mujoco>
