<?xml version="1.0"?>
<!-- The joints of a KUKA LBR iiwa 14 R820, named as in lbr_fri_ros2_stack. All zeros is upright.
     Each link's frame is at the shoulder, elbow or wrist, so only the base and the flange match that stack's frames. -->
<robot name="iiwa14">
  <link name="lbr_link_0"/>
  <link name="lbr_link_1"/>
  <link name="lbr_link_2"/>
  <link name="lbr_link_3"/>
  <link name="lbr_link_4"/>
  <link name="lbr_link_5"/>
  <link name="lbr_link_6"/>
  <link name="lbr_link_7"/>
  <link name="lbr_link_ee"/>
  <joint name="lbr_A1" type="revolute">
    <parent link="lbr_link_0"/><child link="lbr_link_1"/>
    <origin xyz="0 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-2.96706" upper="2.96706" velocity="1.48353" effort="0"/>
  </joint>
  <joint name="lbr_A2" type="revolute">
    <parent link="lbr_link_1"/><child link="lbr_link_2"/>
    <origin xyz="0 0 0.36"/><axis xyz="0 1 0"/>
    <limit lower="-2.09440" upper="2.09440" velocity="1.48353" effort="0"/>
  </joint>
  <joint name="lbr_A3" type="revolute">
    <parent link="lbr_link_2"/><child link="lbr_link_3"/>
    <origin xyz="0 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-2.96706" upper="2.96706" velocity="1.74533" effort="0"/>
  </joint>
  <joint name="lbr_A4" type="revolute">
    <parent link="lbr_link_3"/><child link="lbr_link_4"/>
    <origin xyz="0 0 0.42"/><axis xyz="0 -1 0"/>
    <limit lower="-2.09440" upper="2.09440" velocity="1.30900" effort="0"/>
  </joint>
  <joint name="lbr_A5" type="revolute">
    <parent link="lbr_link_4"/><child link="lbr_link_5"/>
    <origin xyz="0 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-2.96706" upper="2.96706" velocity="2.26893" effort="0"/>
  </joint>
  <joint name="lbr_A6" type="revolute">
    <parent link="lbr_link_5"/><child link="lbr_link_6"/>
    <origin xyz="0 0 0.4"/><axis xyz="0 1 0"/>
    <limit lower="-2.09440" upper="2.09440" velocity="2.35619" effort="0"/>
  </joint>
  <joint name="lbr_A7" type="revolute">
    <parent link="lbr_link_6"/><child link="lbr_link_7"/>
    <origin xyz="0 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-3.05433" upper="3.05433" velocity="2.35619" effort="0"/>
  </joint>
  <joint name="lbr_joint_ee" type="fixed">
    <parent link="lbr_link_7"/><child link="lbr_link_ee"/>
    <origin xyz="0 0 0.126"/>
  </joint>
</robot>
